# Specs that every release builds, and that releases build differently.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: &web {ports: [{name: web, port: 8080}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: exported, namespace: shop}, spec: *web}
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: mesh, namespace: shop}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - name: secure
          protocol: HTTPS
          port: 443
          tls:
            options:
              application-networking.k8s.aws/certificate-arn: arn:aws:acm:us-east-1:111122223333:certificate/11111111-1111-1111-1111-111111111111
        - {name: plain, protocol: HTTP, port: 80}
  - <<: *gateway
    metadata: {name: hosts, namespace: shop}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - {name: a, protocol: HTTP, port: 81, hostname: a.example.com}
        - {name: b, protocol: HTTPS, port: 82, hostname: b.example.com, tls: {certificateRefs: [{name: unused}]}}
        - {name: tunnel, protocol: TLS, port: 83, tls: {mode: Passthrough}}

  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    # The first listener or both, and with or without the certificate.
    metadata: {name: no-section, namespace: shop}
    spec: {parentRefs: [{name: mesh}], rules: &to-web [{backendRefs: &refs [{name: web, port: 8080}]}]}
  - <<: *route
    # The first listener or the one on this port, and with or without the network of a parent that is refused.
    metadata: {name: by-port, namespace: shop}
    spec: {parentRefs: [{name: mesh, port: 80}, {name: hosts, namespace: shop, port: 81}], rules: *to-web}
  - <<: *route
    # The first listener, both, or the one for this hostname with a certificate from ACM.
    metadata: {name: by-hostname, namespace: shop}
    spec: {parentRefs: [{name: hosts}], hostnames: [b.example.com], rules: *to-web}
  - <<: *route
    # The second rule answers 404 or 500.
    metadata:
      name: annotated
      namespace: shop
      annotations:
        application-networking.k8s.aws/rule-0-priority: "20"
        application-networking.k8s.aws/standalone: "true"
        application-networking.k8s.aws/tags: team=shop
    spec:
      parentRefs: &plain [{name: mesh, sectionName: plain}]
      rules:
        - {matches: [{path: {value: /web}}], backendRefs: *refs}
        - {matches: [{path: {value: /gone}}], backendRefs: [{name: gone, port: 80}]}
  - <<: *route
    metadata: {name: renamed, namespace: shop, annotations: {application-networking.k8s.aws/service-name-override: ledger}}
    spec: {parentRefs: *plain, rules: *to-web}
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: IAMAuthPolicy
    metadata: {name: renamed, namespace: shop}
    spec:
      targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: renamed}
      policy: '{"Statement":[{"Effect":"Deny","Principal":"*","Action":"*","Resource":"*"}]}'
  - <<: *route
    kind: TLSRoute
    metadata: {name: tunnel, namespace: shop}
    spec: {parentRefs: [{name: hosts, sectionName: tunnel}], hostnames: [tunnel.example.com], rules: *to-web}

  # Its group's port, protocol and health check each came to be taken from somewhere else.
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceExport
    metadata: {name: exported, namespace: shop, annotations: {application-networking.k8s.aws/federation: amazon-vpc-lattice}}
    spec: {exportedPorts: [{port: 8080, routeType: HTTP}]}
  - &policy
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: TargetGroupPolicy
    metadata: {name: on-export, namespace: shop}
    spec:
      targetRef: {group: application-networking.k8s.aws, kind: ServiceExport, name: exported}
      protocol: HTTPS
      healthCheck: {path: /export}
  - <<: *policy
    metadata: {name: on-service, namespace: shop}
    spec: {targetRef: {group: "", kind: Service, name: exported}, healthCheck: {path: /service}}
