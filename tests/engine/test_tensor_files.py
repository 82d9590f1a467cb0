import torch
from safetensors.torch import load_file

from vidcl.engine.tensor_files import file_pieces


def test_safetensors_reads_back_every_kind_of_tensor(tmp_path):
    tied = torch.randn(3, 5)
    tensors = {"flag": torch.tensor(True), "bytes": torch.arange(3, dtype=torch.uint8), "half": tied.bfloat16()}
    tensors |= {"tied": tied, "turned": tied.T, "column": tied[:1, 2], "none": torch.zeros(0, 4), "é": torch.tensor(7)}
    (tmp_path / "file").write_bytes(b"".join(file_pieces(tensors)))
    found = load_file(tmp_path / "file")
    assert found.keys() == tensors.keys()
    assert all(found[name].dtype == own.dtype and torch.equal(found[name], own) for name, own in tensors.items())
