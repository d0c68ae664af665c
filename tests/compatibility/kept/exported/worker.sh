#!/usr/bin/env bash
# One aggregated worker, tp2, on one node. Further arguments go to the server.
# Written by racktwin 0.1.0 for vLLM main of 2026-08-17 (017e9f4). It was not run on hardware.
set -euo pipefail
cd "$(dirname "$0")"

checkpoint=Qwen/Qwen3-8B
MODEL=${MODEL:-$checkpoint}
PORT=${PORT:-8100}
export NCCL_MNNVL_ENABLE=1 NCCL_CUMEM_ENABLE=1

exec vllm serve "$MODEL" --host 0.0.0.0 --port "$PORT" \
  --tensor-parallel-size 2 \
  --max-num-seqs 1024 \
  --max-num-batched-tokens 16384 \
  --kv-cache-dtype auto \
  "$@"
