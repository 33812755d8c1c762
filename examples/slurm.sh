#!/bin/bash
# Pong on four nodes:  sbatch examples/slurm.sh
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=1:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue

# One launcher on each node. The signal leaves time to save, and a requeued job resumes.
# The interface is the one that the nodes' names lead to. Only trusted machines may reach it.
srun python -m launcher --config examples/pong_a3c.yaml \
    --set cluster.num_workers=28 cluster.num_envs=4 cluster.trusted_interface=eth0
