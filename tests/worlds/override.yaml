# Override mode sends every service and every Gateway's policies to one network, except for standalone services.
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
              image: sandbox.invalid/controller
              env:
                - {name: DEFAULT_SERVICE_NETWORK, value: everything}
                - {name: ENABLE_SERVICE_NETWORK_OVERRIDE, value: "True"}
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: first, namespace: apps}
    spec: {gatewayClassName: amazon-vpc-lattice, listeners: [{name: http, protocol: HTTP, port: 80}]}
  - {<<: *gateway, metadata: {name: second, namespace: apps}}
  - {<<: *gateway, metadata: {name: apart, namespace: apps, annotations: {application-networking.k8s.aws/standalone: "true"}}}
  - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: apps}, spec: {ports: [{port: 80}]}}
  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: two-parents, namespace: apps}
    spec: {parentRefs: [{name: first}, {name: second}], rules: &to-web [{backendRefs: [{name: web, port: 80}]}]}
  - {<<: *route, metadata: {name: alone-by-route, namespace: apps, annotations: {application-networking.k8s.aws/standalone: "true"}}}
  - {<<: *route, metadata: {name: alone-by-gateway, namespace: apps}, spec: &apart {parentRefs: [{name: apart}], rules: *to-web}}
  - <<: *route
    metadata: {name: route-beats-gateway, namespace: apps, annotations: {application-networking.k8s.aws/standalone: "false"}}
    spec: *apart
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: IAMAuthPolicy
    metadata: {name: first, namespace: apps}
    spec:
      targetRef: &first {group: gateway.networking.k8s.io, kind: Gateway, name: first, namespace: apps}
      policy: '{"Statement":[{"Effect":"Allow","Principal":{"AWS":"111122223333"},"Action":"*","Resource":"*"}]}'
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: VpcAssociationPolicy
    metadata: {name: first, namespace: apps}
    spec: {targetRef: *first, securityGroupIds: [sg-0123456789abcdef0]}
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: AccessLogPolicy
    metadata: {name: second, namespace: apps}
    spec:
      targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: second, namespace: apps}
      destinationArn: arn:aws:s3:::everything-logs
  # The controller finds the default network under any name, so this gives it its tags.
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceNetwork
    metadata: {name: never-built, annotations: {application-networking.k8s.aws/tags: team=platform}}
    spec: {}
