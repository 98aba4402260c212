# The volume for models, and a pod through which `kubectl cp` fills it. Replicas on several nodes share the
# volume, so its storage class must offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: boardeval-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 10Gi }
---
apiVersion: v1
kind: Pod
metadata:
  name: boardeval-upload
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  # The server's user, so that it can read what is copied here.
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: upload
      image: debian:12-slim
      command: [sleep, infinity]
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: models, mountPath: /models }
  volumes:
    - name: models
      persistentVolumeClaim: { claimName: boardeval-models }
