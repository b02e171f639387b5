# A default network alone adds no association. The controller also has a cluster name of its own, and no Tagging API.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: gateway-api-controller
      namespace: aws-application-networking-system
      labels: &labels {control-plane: gateway-api-controller}
    spec:
      selector: {matchLabels: *labels}
      template:
        metadata: {labels: *labels}
        spec:
          containers:
            - name: manager
              image: sandbox.invalid/controller:v2.1.3
              env:
                - {name: DEFAULT_SERVICE_NETWORK, value: fallback}
                - {name: CLUSTER_NAME, value: blue}
                - {name: DISABLE_TAGGING_SERVICE_API, value: "true"}
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: fallback, namespace: apps}
    spec: {gatewayClassName: amazon-vpc-lattice, listeners: [{name: http, protocol: HTTP, port: 80}]}
  - {<<: *gateway, metadata: {name: other, namespace: apps}}
  - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: apps}, spec: {ports: [{port: 80}]}}
  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: on-default, namespace: apps, annotations: {application-networking.k8s.aws/tags: team=apps}}
    spec: {parentRefs: [{name: fallback}], rules: &to-web [{backendRefs: [{name: web, port: 80}]}]}
  - {<<: *route, metadata: {name: on-other, namespace: apps}, spec: {parentRefs: [{name: other}], rules: *to-web}}
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceExport
    metadata: {name: web, namespace: apps, annotations: {application-networking.k8s.aws/federation: amazon-vpc-lattice}}
  # The controller has already associated the VPC, at start-up.
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: VpcAssociationPolicy
    metadata: {name: no-groups, namespace: apps}
    spec: {targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: fallback}, associateWithVpc: true}
