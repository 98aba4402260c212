# Two replicas with a GPU each. Before you apply it, push the GPU image and name it below, and make the
# keys and the volume as docs/deployment.md shows. kustomization.yaml makes the CPU variant of it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: boardeval
spec:
  replicas: 2
  # A spare GPU may not exist, so a rollout stops a pod before it starts the next.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: boardeval }
  template:
    metadata:
      labels: { app.kubernetes.io/name: boardeval }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: boardeval
          image: boardeval:gpu
          args: [serve, /models, --watch, --api-key-file=/keys/api-key, --log-format=json, --threads=4]
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: "4", memory: 4Gi, nvidia.com/gpu: "1" }
            limits: { memory: 4Gi, nvidia.com/gpu: "1" }
          startupProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
          # It also fails once the GPU is lost, which only a restart cures.
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          # The Service takes a moment to stop sending here. This needs Kubernetes 1.30.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: keys, mountPath: /keys, readOnly: true }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: boardeval-models, readOnly: true }
        - name: keys
          secret: { secretName: boardeval }
---
apiVersion: v1
kind: Service
metadata:
  name: boardeval
spec:
  selector: { app.kubernetes.io/name: boardeval }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: boardeval
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: boardeval }
