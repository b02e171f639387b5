# What enforce mode needs on top of rbac.yaml. It takes Kubernetes 1.30 or later.
#
# RBAC cannot confine a patch to some fields, so an admission policy does. It binds the group `undrift` alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: undrift-enforce
  labels: {app.kubernetes.io/name: undrift}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [gateway.networking.k8s.io, application-networking.k8s.aws, aga.k8s.aws, externaldns.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [httproutes, grpcroutes, tlsroutes, accesslogpolicies, globalaccelerators, dnsendpoints]
  matchConditions:
    - name: by-undrift
      expression: "'undrift' in request.userInfo.?groups.orValue([])"
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: ours
      expression: >-
        ['application-networking.k8s.aws/lattice-service-arn',
        'application-networking.k8s.aws/lattice-assigned-domain-name',
        'application-networking.k8s.aws/accessLogSubscription',
        'undrift/rebuild-requested-at']
    - name: isDnsOfARoute
      expression: >-
        request.resource.resource == 'dnsendpoints' && oldObject.metadata.?ownerReferences.orValue([])
        .exists(owner, owner.kind in ['HTTPRoute', 'GRPCRoute', 'TLSRoute'])
  validations:
    - expression: variables.isDnsOfARoute || object.?spec == oldObject.?spec
      message: undrift may not change a spec, except that of a DNSEndpoint which a route owns
    - expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: undrift may not change labels, finalizers or owners
    - expression: >-
        variables.before.all(key, key in variables.ours || key in variables.after) &&
        variables.after.all(key, key in variables.ours || variables.before[?key] == variables.after[?key])
      message: undrift may change only the annotations that record an ARN or a DNS name, and its own
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: undrift-enforce
  labels: {app.kubernetes.io/name: undrift}
spec:
  policyName: undrift-enforce
  validationActions: [Deny]
---
# A rebuilt service has a new ARN and DNS name, which its route's annotations and its DNSEndpoint have to follow.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undrift-enforce
  labels: {app.kubernetes.io/name: undrift}
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tlsroutes]
    verbs: [patch]
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [patch]
  # The controller finds an access log subscription by the ARN in its policy's annotation.
  - apiGroups: [application-networking.k8s.aws]
    resources: [accesslogpolicies]
    verbs: [patch]
  # Only the controller may replace a deleted accelerator. A changed annotation makes it look at once.
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undrift-enforce
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undrift-enforce
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
