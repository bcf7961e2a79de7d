# Runs the checks inside the server's own image, where there is no Docker.
# The image is the Dockerfile's stage "checks".
apiVersion: batch/v1
kind: Job
metadata:
  name: servecheck
spec:
  # A retry would turn a fault that comes and goes into a pass.
  backoffLimit: 0
  activeDeadlineSeconds: 5400
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: servecheck
          image: registry.example.com/model-server-checks:24.10
          workingDir: /app
          # No `command`: it would replace NVIDIA's entrypoint, which sets up CUDA's compatibility
          # with an older driver, and then runs these.
          args:
            - /opt/servecheck/bin/pytest
            - --servecheck
            - --servecheck-gpu=require
            - --servecheck-target=triton+local:/opt/tritonserver/bin/tritonserver
            - --servecheck-report=/reports/$(POD_NAME)
          env:
            # Each run gets an empty folder, so that no earlier verdict can pass for its own.
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          resources:
            limits:
              memory: 16Gi
              nvidia.com/gpu: 1
          volumeMounts:
            - { name: reports, mountPath: /reports }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - name: reports
          persistentVolumeClaim: { claimName: servecheck-reports }
        # A pod's own 64 MB is too little for Triton's Python backend.
        - name: shm
          emptyDir: { medium: Memory, sizeLimit: 2Gi }
