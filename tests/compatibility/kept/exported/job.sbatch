#!/usr/bin/env bash
# Submit it from this folder, with your partition and time: sbatch job.sbatch
# Written by racktwin 0.1.0 for vLLM main of 2026-08-17 (017e9f4) and Slurm 26.11. It was not run on hardware.
#SBATCH --job-name=racktwin
#SBATCH --nodes=1
#SBATCH --segment=1
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
set -euo pipefail

# Segments are taken to be runs of this list, as they are where node names follow the racks.
mapfile -t node < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Options for every step, such as --container-image.
step=(--overlap --kill-on-bad-exit=1)

srun "${step[@]}" --nodes=1 --ntasks=1 --ntasks-per-node=1 --nodelist="${node[0]}" \
  env CUDA_VISIBLE_DEVICES=0,1 PORT=8100 bash worker.sh &

printf 'http://%s\n' \
  "${node[0]}:8100" >endpoints.txt
echo "http://${node[0]}:8100" >benchmark-url.txt

# The job ends when any server does.
wait -n
