# wandb sweep envs/wandb_sweep.yaml, then run the `wandb agent` command that it prints.
method: bayes
metric: {name: eval_return, goal: maximize}
parameters:
  sigma: {distribution: log_uniform_values, min: 0.05, max: 1.0}
  max_speed: {distribution: log_uniform_values, min: 0.05, max: 1.0}
  hidden: {values: [[16], [32, 32]]}
command: [neuroevo, train, Pendulum-v1, "${args}"]
