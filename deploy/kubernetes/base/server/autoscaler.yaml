apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: widemargin
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: widemargin}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 100} # Of the request, which is half the limit.
