# What enforce mode needs on top of rbac-load-balancers.yaml: to set the one annotation that wakes the controller.
#
# RBAC cannot confine a patch to some fields, so an admission policy does. It binds the group `undrift` alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: undrift-load-balancers-enforce
  labels: {app.kubernetes.io/name: undrift}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", networking.k8s.io, gateway.networking.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [services, ingresses, gateways]
  matchConditions:
    - name: by-undrift
      expression: "'undrift' in request.userInfo.?groups.orValue([])"
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: ours
      expression: "'undrift/reconcile-requested-at'"
  validations:
    - expression: object.?spec == oldObject.?spec
      message: undrift may not change a spec
    - expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: undrift may not change labels, finalizers or owners
    - expression: >-
        variables.before.all(key, key == variables.ours || key in variables.after) &&
        variables.after.all(key, key == variables.ours || variables.before[?key] == variables.after[?key])
      message: undrift may change only its own annotation
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: undrift-load-balancers-enforce
  labels: {app.kubernetes.io/name: undrift}
spec:
  policyName: undrift-load-balancers-enforce
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undrift-load-balancers-enforce
  labels: {app.kubernetes.io/name: undrift}
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undrift-load-balancers-enforce
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undrift-load-balancers-enforce
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
