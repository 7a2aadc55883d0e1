# Runs on this machine when files arrive in incoming/, which may start out empty.
#   retrainer serve --spec new-data-cpu.yaml
name: diabetes-incoming

data:
  path: incoming/*.csv
  target: progression

triggers:
  new_data: {poll_seconds: 5, settle_seconds: 15}
