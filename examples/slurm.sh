#!/bin/bash
# Pong on four nodes:  sbatch examples/slurm.sh
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=1:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

# One launcher on each node. Three minutes before the time limit, the signal has them save and exit.
# The interface is the one that the nodes' names lead to.
# Since Slurm 22.05, srun does not inherit the job's --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m launcher --config examples/pong_a3c.yaml \
    --set cluster.num_workers=28 cluster.num_envs=4 cluster.trusted_interface=eth0
status=$?

# 143 means saved after SIGTERM. Slurm does not requeue at a time limit, so ask it to. The run resumes.
if [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
