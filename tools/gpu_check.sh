#!/usr/bin/env bash
# Everything that needs a GPU, within ten minutes: the CUDA tests, the step benchmark, and the IM paper's
# ER and ER + IM rows for CIFAR-100 at 10 epochs. Run it again to resume what did not finish.
# Usage: tools/gpu_check.sh [CIFAR100_STORE [OUTPUT_FOLDER]]
set -u
store=${1:-data/cifar100}
out=${2:-runs/gpu_check}
python=${PYTHON:-python}
export PYTHONPATH=$PWD
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "No CUDA device.")' || exit
mkdir -p "$out"
status=0
timeout 240 "$python" -m pytest tests/engine/test_cuda.py || status=1
timeout 90 "$python" tools/benchmarks/run.py --part steps --size large --out "$out/steps.json" || status=1
timeout 240 "$python" -m vidcl sweep paper/cifar100_er regularizers=none,im train.epochs=10 \
    "data.root=$store" --jobs 2 --out "$out" || status=1
exit $status
