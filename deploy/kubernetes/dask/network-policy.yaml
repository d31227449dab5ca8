# Dask runs any code that it is sent, and asks for no password. This policy is all that guards it, and it has no
# effect unless the cluster's network plugin enforces it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: widemargin-dask
spec:
  podSelector: &dask
    matchLabels: {app.kubernetes.io/name: widemargin}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [scheduler, worker]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *dask}]
      ports: [{port: 8786}, {port: 8788}]
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: widemargin, app.kubernetes.io/component: training}
      ports: [{port: 8786}]
  egress:
    - to: [{podSelector: *dask}]
      ports: [{port: 8786}, {port: 8788}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
