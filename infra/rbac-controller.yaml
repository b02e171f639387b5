# Lets undrift read the ConfigMaps that a controller takes its variables from. It has no namespace of its own:
#
#   kubectl apply -n NAMESPACE -f infra/rbac-controller.yaml
#
# `make deploy` does that for the Gateway API Controller, unless it is in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: undrift-controller
  labels: {app.kubernetes.io/name: undrift}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: undrift-controller
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: undrift-controller
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
