# Has the Prometheus Operator scrape each replica. /metrics needs a key, and Prometheus sends an entry of
# the secret whole, so it has an entry of its own, whose key is also a line of api-key.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: boardeval
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: boardeval }
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      authorization:
        type: Bearer
        credentials: { name: boardeval, key: scrape-key }
