self-hosted-runner:
  labels: [gpu, l4, h100]
