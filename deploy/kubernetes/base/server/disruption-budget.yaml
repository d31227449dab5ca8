apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: widemargin
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # A server with no model yet must not block a node's drain.
  selector:
    matchLabels: {app.kubernetes.io/name: widemargin, app.kubernetes.io/component: server}
