# The controller runs with EnableDefaultTagsLowPriority, and with a cluster name that is not the EKS one.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: tagged, namespace: apps}
spec:
  tags: {team: spec, own: "", aga.k8s.aws/stack: spec, Scanner: other-case}
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 443, toPort: 443}]
      endpointGroups:
        - endpoints: [{type: Service, name: web}]
