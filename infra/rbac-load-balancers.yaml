# What watching load balancers needs on top of rbac.yaml. `make deploy` applies it only with WatchLoadBalancers=true.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undrift-load-balancers
  labels: {app.kubernetes.io/name: undrift}
rules:
  # Only its Events tell whether the controller has finished with an Ingress or a Service, or is failing on it.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # These tell whether waking the controller for a Service would also wake it for an Ingress or a Gateway.
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undrift-load-balancers
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undrift-load-balancers
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
