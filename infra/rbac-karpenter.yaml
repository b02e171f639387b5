# What the audit of Karpenter's nodes reads. `make deploy` applies it only with AuditKarpenter=true.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undrift-karpenter
  labels: {app.kubernetes.io/name: undrift}
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undrift-karpenter
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undrift-karpenter
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
