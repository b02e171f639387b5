# Specs that the controller rejects, never comes to rest on, or cannot build. Each says what a sweep must make of it.
apiVersion: v1
kind: List
items:
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: mesh, namespace: bad}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - {name: http, protocol: HTTP, port: 80, hostname: "*.example.com"}
        - {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: unused}]}}
        - {name: passthrough, protocol: TLS, port: 8443, tls: {mode: Passthrough}}
        - {name: terminate, protocol: TLS, port: 9443, tls: {options: {application-networking.k8s.aws/certificate-arn: ""}, mode: Terminate}}
        - {name: same-port, protocol: HTTP, port: 8443, allowedRoutes: {kinds: [{kind: TLSRoute}]}}
  - &service {apiVersion: v1, kind: Service, metadata: {name: web, namespace: bad}, spec: &ports {ports: [{name: a, port: 80}, {name: b, port: 81}]}}
  - {<<: *service, metadata: {name: other, namespace: bad}}
  - {<<: *service, metadata: {name: tcp, namespace: bad}}
  - {<<: *service, metadata: {name: dual, namespace: bad}, spec: {ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]}}
  - {<<: *service, metadata: {name: external, namespace: bad}, spec: {type: ExternalName, externalName: example.com}}

  # Attachment
  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: no-section, namespace: bad, annotations: &rejected {undrift.test/expect: rejected}}
    spec: {parentRefs: [{name: mesh, sectionName: nothing}], rules: &to-web [{backendRefs: &web [{name: web, port: 80}]}]}
  - <<: *route
    metadata: {name: other-hostname, namespace: bad, annotations: *rejected}
    spec: {parentRefs: &http [{name: mesh, sectionName: http}], hostnames: [example.com], rules: *to-web}
  - <<: *route
    metadata: {name: other-namespace, namespace: outside, annotations: *rejected}
    spec: {parentRefs: [{name: mesh, namespace: bad}], rules: *to-web}
  - <<: *route
    kind: GRPCRoute
    metadata: {name: other-kind, namespace: bad, annotations: *rejected}
    spec: &plain {parentRefs: *http, rules: *to-web}
  - <<: *route
    metadata: {name: dangling-parent, namespace: bad, annotations: *rejected}
    spec: {parentRefs: [{name: mesh, sectionName: http}, {name: gone}], rules: *to-web}
  - <<: *route
    metadata: {name: no-certificate, namespace: bad, annotations: *rejected}
    spec: {parentRefs: &https [{name: mesh, sectionName: https}], hostnames: [none.example.com], rules: *to-web}
  - <<: *route
    kind: TLSRoute
    metadata: {name: tls-no-backend, namespace: bad, annotations: *rejected}
    spec: {parentRefs: [{name: mesh, sectionName: passthrough}], hostnames: [a.example.com], rules: [{backendRefs: [{name: gone, port: 80}]}]}
  - <<: *route
    kind: TLSRoute
    metadata: {name: tls-terminated, namespace: bad, annotations: *rejected}
    spec: {parentRefs: [{name: mesh, sectionName: terminate}], hostnames: [b.example.com], rules: *to-web}
  - <<: *route
    kind: TLSRoute
    metadata: {name: two-protocols, namespace: bad, annotations: *rejected}
    spec: {parentRefs: [{name: mesh, port: 8443}], hostnames: [c.example.com], rules: *to-web}

  # Names
  - {<<: *route, metadata: {name: api.v1, namespace: bad, annotations: *rejected}, spec: *plain}
  - {<<: *route, metadata: {name: svc-a, namespace: bad, annotations: *rejected}, spec: *plain}
  - <<: *route
    metadata: {name: bad-override, namespace: bad, annotations: {<<: *rejected, application-networking.k8s.aws/service-name-override: a--b}}
    spec: *plain

  # Rules
  - <<: *route
    metadata: {name: two-matches, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{matches: [{path: {value: /a}}, {path: {value: /b}}], backendRefs: *web}]}
  - <<: *route
    metadata: {name: path-pattern, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{matches: [{path: {type: RegularExpression, value: /a.*}}], backendRefs: *web}]}
  - <<: *route
    metadata: {name: header-pattern, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{matches: [{headers: [{type: RegularExpression, name: a, value: .*}]}], backendRefs: *web}]}
  - <<: *route
    metadata: {name: query, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{matches: [{queryParams: [{name: a, value: b}]}], backendRefs: *web}]}
  - <<: *route
    metadata: {name: six-headers, namespace: bad, annotations: *rejected}
    spec:
      parentRefs: *http
      rules:
        - matches:
            - headers: [{name: a, value: v}, {name: b, value: v}, {name: c, value: v}, {name: d, value: v}, {name: e, value: v}, {name: f, value: v}]
  - <<: *route
    kind: GRPCRoute
    metadata: {name: grpc-no-service, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *https, rules: [{matches: [{method: {method: Count}}], backendRefs: *web}]}
  - <<: *route
    kind: GRPCRoute
    metadata: {name: grpc-no-method, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *https, rules: [{matches: [{headers: [{name: a, value: b}]}], backendRefs: *web}]}
  - <<: *route
    metadata: {name: heavy, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{name: web, port: 80, weight: 1000}]}]}
  - <<: *route
    metadata: {name: priority-too-high, namespace: bad, annotations: {<<: *rejected, application-networking.k8s.aws/rule-0-priority: "2001"}}
    spec: *plain

  # Backends
  - <<: *route
    metadata: {name: dual-stack, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{name: dual, port: 80}]}]}
  - <<: *route
    metadata: {name: external-name, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{name: external, port: 80}]}]}
  - apiVersion: application-networking.k8s.aws/v1alpha1
    kind: TargetGroupPolicy
    metadata: {name: tcp, namespace: bad}
    spec: {targetRef: {group: "", kind: Service, name: tcp}, protocol: TCP, protocolVersion: HTTP1}
  - <<: *route
    metadata: {name: tcp-with-version, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{name: tcp, port: 80}]}]}
  - &import
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceImport
    metadata: {name: no-arn, namespace: bad, annotations: {application-networking.k8s.aws/target-group-arn: tg-1}}
    spec: {type: ClusterSetIP, ports: [{port: 80, protocol: TCP}]}
  - <<: *import
    metadata:
      name: lost-arn
      namespace: bad
      annotations: &lost
        application-networking.k8s.aws/target-group-arn: arn:aws:vpc-lattice:us-east-1:111122223333:targetgroup/tg-0123456789abcdef0
  - {<<: *import, metadata: {name: arn-and-name, namespace: bad, annotations: {<<: *lost, application-networking.k8s.aws/export-name: web}}}
  - <<: *route
    metadata: {name: import-no-arn, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{kind: ServiceImport, name: no-arn}]}]}
  - <<: *route
    metadata: {name: import-lost-arn, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{kind: ServiceImport, name: lost-arn}]}]}
  - <<: *route
    metadata: {name: import-arn-and-name, namespace: bad, annotations: *rejected}
    spec: {parentRefs: *http, rules: [{backendRefs: [{kind: ServiceImport, name: arn-and-name}]}]}
  - <<: *route
    metadata: {name: renamed-import, namespace: bad, annotations: {<<: *rejected, application-networking.k8s.aws/service-name-override: renamed}}
    spec: &imports-nothing {parentRefs: *http, rules: [{backendRefs: [{kind: ServiceImport, name: nothing}]}]}
  - &export
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceExport
    metadata:
      name: no-service
      namespace: bad
      annotations: &federated {<<: *rejected, application-networking.k8s.aws/federation: amazon-vpc-lattice}
  - {<<: *export, metadata: {name: dual, namespace: bad, annotations: *federated}}

  # No stable state
  - <<: *route
    metadata: {name: equal-matches, namespace: bad, annotations: &unstable {undrift.test/expect: unstable}}
    spec: {parentRefs: *http, rules: [{backendRefs: *web}, {backendRefs: [{name: other, port: 80}]}]}
  - <<: *route
    metadata: {name: two-ports, namespace: bad, annotations: *unstable}
    spec: {parentRefs: *http, rules: [{matches: [{path: {value: /a}}], backendRefs: *web}, {backendRefs: [{name: web, port: 81}]}]}
  - <<: *route
    metadata:
      name: priorities-clash
      namespace: bad
      annotations: {<<: *unstable, application-networking.k8s.aws/rule-0-priority: "6", application-networking.k8s.aws/rule-1-priority: "5"}
    spec:
      parentRefs: *http
      rules:
        - {matches: [{path: {value: /a}}], backendRefs: *web}
        - {matches: [{path: {value: /b}}], backendRefs: *web}
        - {matches: [{path: {value: /c}}], backendRefs: *web}
  - {<<: *gateway, metadata: {name: contested, namespace: bad, annotations: *unstable}}
  - {<<: *gateway, metadata: {name: contested, namespace: outside, annotations: *unstable}}
  - &auth
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: IAMAuthPolicy
    metadata: {name: allow, namespace: bad}
    spec:
      targetRef: &contested {group: gateway.networking.k8s.io, kind: Gateway, name: contested}
      policy: '{"Statement":[{"Effect":"Allow","Principal":"*","Action":"*","Resource":"*"}]}'
  - <<: *auth
    metadata: {name: deny, namespace: outside}
    spec: {targetRef: *contested, policy: '{"Statement":[{"Effect":"Deny","Principal":"*","Action":"*","Resource":"*"}]}'}

  # Sound specs that AWS stands in the way of
  - {<<: *route, metadata: {name: no-export, namespace: bad, annotations: &unbuilt {undrift.test/expect: unbuilt}}, spec: *imports-nothing}
  # Lattice reorders at most five rules in one call, and the controller sends them all.
  - <<: *route
    metadata: {name: six-to-reorder, namespace: bad, annotations: {<<: *unbuilt, application-networking.k8s.aws/rule-0-priority: "20"}}
    spec:
      parentRefs: *http
      rules:
        - {matches: [{path: {value: /a}}], backendRefs: *web}
        - {matches: [{path: {value: /b}}], backendRefs: *web}
        - {matches: [{path: {value: /c}}], backendRefs: *web}
        - {matches: [{path: {value: /d}}], backendRefs: *web}
        - {matches: [{path: {value: /e}}], backendRefs: *web}
        - {matches: [{path: {value: /f}}], backendRefs: *web}
  # Another cluster has a service of this name.
  - {<<: *route, metadata: {name: foreign, namespace: bad, annotations: *unbuilt}, spec: *plain}
  # The controller does not recognize an association with a network that a Gateway names by id.
  - {<<: *gateway, metadata: {name: NETWORK_ID, namespace: bad}}
  - <<: *route
    metadata: {name: network-by-id, namespace: bad, annotations: *unbuilt}
    spec: {parentRefs: [{name: NETWORK_ID, sectionName: http}], rules: *to-web}

  # In sync, though undrift would not rebuild it: two clusters export this, and the controller takes the first listed.
  - <<: *route
    metadata: {name: ambiguous, namespace: bad}
    spec: {parentRefs: *http, rules: [{backendRefs: [{kind: ServiceImport, name: either}]}]}
