# What undrift may read, and the Events that it may leave. The EKS access entry puts the function's role in the
# group `undrift`. This is all that audit mode needs. Secrets are left out on purpose.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undrift
  labels: {app.kubernetes.io/name: undrift}
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, httproutes, grpcroutes, tlsroutes, referencegrants]
    verbs: [get, list]
  - apiGroups: [application-networking.k8s.aws]
    resources:
      - accesslogpolicies
      - iamauthpolicies
      - serviceexports
      - serviceimports
      - servicenetworks
      - targetgrouppolicies
      - vpcassociationpolicies
    verbs: [get, list]
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [get, list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list]
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [get, list]
  # Each controller's Deployment holds settings that change what it builds.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  # For `kubectl describe` on an owner.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undrift
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undrift
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
---
# It holds your policy, so it lacks the label by which `make undeploy` deletes.
apiVersion: v1
kind: Namespace
metadata:
  name: undrift
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: undrift
  name: undrift
  labels: {app.kubernetes.io/name: undrift}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [policy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: undrift
  name: undrift
  labels: {app.kubernetes.io/name: undrift}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: undrift
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: undrift
