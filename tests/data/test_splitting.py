from vidcl.data.sources import own
from vidcl.data.splitting import with_split


def test_copies_of_a_file_stay_on_one_side_of_a_drawn_split(tmp_path):
    (tmp_path / "a").mkdir()
    for number in range(40):
        (tmp_path / "a" / f"{number}.mp4").write_text(str(number % 20))
    rows = with_split(own.read_folder(tmp_path), 0.25, seed=0).rows
    sides = [{row.path.read_text() for row in rows if row.split == split} for split in ("train", "test")]
    assert [len(side) for side in sides] == [15, 5]
