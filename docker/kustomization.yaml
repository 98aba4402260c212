# The CPU variant of kubernetes.yaml. Push the CPU image, name it below, and run: kubectl apply -k docker
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
images:
  - { name: boardeval, newName: boardeval, newTag: cpu }
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: boardeval
      spec:
        # With no GPU to wait for, a rollout starts a pod before it stops one.
        strategy:
          rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
        template:
          spec:
            tolerations: null
            containers:
              - name: boardeval
                resources:
                  requests: { nvidia.com/gpu: null }
                  limits: { nvidia.com/gpu: null }
