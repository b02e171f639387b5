# What enforce mode needs on top of rbac.yaml. A rebuilt service has a new ARN and DNS name,
# which its route's annotations and its DNSEndpoint have to follow.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undrift-enforce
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
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undrift-enforce
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
