# Targets, TargetGroupPolicies, exports and imports.
apiVersion: v1
kind: List
items:
  - apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: mesh, namespace: apps}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - {name: https, protocol: HTTPS, port: 443}
        - {name: tls, protocol: TLS, port: 8443, tls: {mode: Passthrough}}

  # Targets
  - &service
    apiVersion: v1
    kind: Service
    metadata: {name: named, namespace: apps}
    spec: &three-ports
      ports:
        - {name: web, port: 80, targetPort: 8080}
        - {name: grpc, port: 9000, targetPort: 9090}
        - {name: tls, port: 443, targetPort: 8443}
  - &slice
    apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: named-1, namespace: apps, labels: {kubernetes.io/service-name: named}}
    addressType: IPv4
    ports: [{name: web, port: 8080}, {name: grpc, port: 9090}]
    endpoints:
      - {addresses: [10.1.0.1], conditions: {ready: true}}
      - {addresses: [10.1.0.2], conditions: {ready: false, serving: false}}
      - {addresses: [10.1.0.3], conditions: {ready: false, serving: true, terminating: true}}
      - {addresses: [10.1.0.4, 10.1.0.5]}
  - <<: *slice
    # As during a rollout that moves the port, and with an endpoint that is in both slices.
    metadata: {name: named-2, namespace: apps, labels: {kubernetes.io/service-name: named}}
    ports: [{name: web, port: 8081}]
    endpoints: [{addresses: [10.1.0.1]}, {addresses: [10.1.0.6]}]
  - {<<: *service, metadata: {name: unnamed, namespace: apps}, spec: &one-port {ports: [{port: 80, targetPort: 8080}]}}
  - <<: *slice
    metadata: {name: unnamed-1, namespace: apps, labels: {kubernetes.io/service-name: unnamed}}
    ports: [{name: "", port: 8080}, {name: metrics, port: 9100, protocol: UDP}]
    endpoints: [{addresses: [10.2.0.1]}]
  - {<<: *service, metadata: {name: no-pods, namespace: apps}, spec: *one-port}
  - {<<: *slice, metadata: {name: no-pods-1, namespace: apps, labels: {kubernetes.io/service-name: no-pods}}, ports: null, endpoints: []}
  - {<<: *service, metadata: {name: other-port, namespace: apps}, spec: *three-ports}
  - {<<: *service, metadata: {name: six, namespace: apps}, spec: {ipFamilies: [IPv6], ports: [{name: web, port: 80}]}}
  - {<<: *service, metadata: {name: headless, namespace: apps}, spec: {clusterIP: None, selector: {app: headless}, ports: [{port: 80}]}}
  - {<<: *service, metadata: {name: afar, namespace: shared}, spec: *one-port}
  - {<<: *service, metadata: {name: large, namespace: apps}, spec: *one-port}
  - <<: *slice
    # More than one call can register.
    metadata: {name: large-1, namespace: apps, labels: {kubernetes.io/service-name: large}}
    ports: [{name: "", port: 8080}]
    endpoints: [MANY_PODS]
  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: targets, namespace: apps}
    spec:
      parentRefs: &mesh [{name: mesh}]
      rules:
        - backendRefs:
            - {name: named, port: 80}
            - {name: unnamed, port: 80}
            - {name: no-pods, port: 80}
            - {name: other-port, port: 1234}
            - {name: headless, port: 80}
            - {name: large, port: 80}
            - {name: afar, namespace: shared, port: 80}
  - <<: *route
    metadata: {name: ipv6, namespace: apps}
    spec: {parentRefs: *mesh, rules: [{backendRefs: [{name: six, port: 80}]}]}

  # TargetGroupPolicies
  - {<<: *service, metadata: {name: https, namespace: apps}, spec: *one-port}
  - {<<: *service, metadata: {name: http2, namespace: apps}, spec: *one-port}
  - {<<: *service, metadata: {name: http2-checked, namespace: apps}, spec: *one-port}
  - {<<: *service, metadata: {name: every-field, namespace: apps}, spec: *one-port}
  - {<<: *service, metadata: {name: unchecked, namespace: apps}, spec: *one-port}
  - {<<: *service, metadata: {name: rivals, namespace: apps}, spec: *one-port}
  - {<<: *service, metadata: {name: tcp, namespace: apps}, spec: *one-port}
  - &policy
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: TargetGroupPolicy
    metadata: {name: https, namespace: apps}
    spec: {targetRef: {group: "", kind: Service, name: https}, protocol: HTTPS}
  - <<: *policy
    metadata: {name: http2, namespace: apps}
    spec: {targetRef: {group: "", kind: Service, name: http2}, protocol: HTTPS, protocolVersion: HTTP2}
  - <<: *policy
    metadata: {name: http2-checked, namespace: apps}
    spec: {targetRef: {group: "", kind: Service, name: http2-checked}, protocolVersion: HTTP2, healthCheck: {enabled: true}}
  - <<: *policy
    metadata: {name: every-field, namespace: apps}
    spec:
      targetRef: {group: "", kind: Service, name: every-field, namespace: ignored}
      healthCheck:
        enabled: true
        protocol: HTTPS
        protocolVersion: HTTP2
        port: 9001
        path: /ready
        statusMatch: 200-204
        intervalSeconds: 7
        timeoutSeconds: 3
        healthyThresholdCount: 4
        unhealthyThresholdCount: 6
  - <<: *policy
    metadata: {name: unchecked, namespace: apps}
    spec: {targetRef: {group: "", kind: Service, name: unchecked}, healthCheck: {enabled: false, path: /unused}}
  - <<: *policy
    metadata: {name: rival-a, namespace: apps}
    spec: {targetRef: &rivals {group: "", kind: Service, name: rivals}, healthCheck: {path: /a}}
  - <<: *policy
    metadata: {name: rival-b, namespace: apps}
    spec: {targetRef: *rivals, healthCheck: {path: /b, intervalSeconds: 60}}
  - <<: *policy
    # Age counts before the name.
    metadata: {name: a-latecomer, namespace: apps, annotations: &late {undrift.test/afterwards: add}}
    spec: {targetRef: *rivals, healthCheck: {path: /late}}
  - <<: *policy
    metadata: {name: wrong-group, namespace: apps}
    spec: {targetRef: {group: core, kind: Service, name: unnamed}, protocol: HTTPS}
  - <<: *policy
    metadata: {name: tcp, namespace: apps}
    spec: {targetRef: {group: "", kind: Service, name: tcp}, protocol: TCP, healthCheck: {enabled: true, protocol: HTTP, path: /tcp}}
  - <<: *route
    metadata: {name: policies, namespace: apps}
    spec:
      parentRefs: *mesh
      rules:
        - {matches: [{path: {value: /https}}], backendRefs: [{name: https, port: 80}]}
        - {matches: [{path: {value: /http2}}], backendRefs: [{name: http2, port: 80}]}
        - {matches: [{path: {value: /http2-checked}}], backendRefs: [{name: http2-checked, port: 80}]}
        - {matches: [{path: {value: /tcp}}], backendRefs: [{name: tcp, port: 80}]}
        - backendRefs: [{name: every-field, port: 80}, {name: unchecked, port: 80}, {name: rivals, port: 80}]
  - <<: *route
    kind: GRPCRoute
    metadata: {name: grpc, namespace: apps}
    spec:
      parentRefs: *mesh
      rules:
        - {matches: [{method: {service: a.Secure}}], backendRefs: [{name: http2, port: 80}]}
        - {matches: [{method: {service: a.Checked}}], backendRefs: [{name: http2-checked, port: 80}]}
        - backendRefs: [{name: named, port: 9000}]
  - <<: *route
    kind: TLSRoute
    metadata: {name: tls, namespace: apps}
    spec:
      parentRefs: *mesh
      hostnames: [tls.example.com]
      rules:
        - backendRefs:
            - {name: tcp, port: 80}
            - {name: https, port: 80}
            - {group: application-networking.k8s.aws, kind: ServiceImport, name: raw}

  # Exports
  - {<<: *service, metadata: {name: ports, namespace: apps}, spec: *three-ports}
  - {<<: *service, metadata: {name: legacy, namespace: apps}, spec: *three-ports}
  - {<<: *service, metadata: {name: all-ports, namespace: apps}, spec: *three-ports}
  - {<<: *service, metadata: {name: raw, namespace: apps}, spec: *three-ports}
  - {<<: *service, metadata: {name: both-policies, namespace: apps}, spec: *one-port}
  - &export
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceExport
    metadata:
      name: ports
      namespace: apps
      annotations: &federated {application-networking.k8s.aws/federation: amazon-vpc-lattice}
    spec:
      exportedPorts: [{port: 80, routeType: HTTP}, {port: 9000, routeType: GRPC}, {port: 443, routeType: TLS}]
  - <<: *export
    metadata:
      name: legacy
      namespace: apps
      annotations:
        <<: *federated
        application-networking.k8s.aws/port: "80, 9000,x,443"
        application-networking.k8s.aws/tags: team=apps
    spec: {}
  - {<<: *export, metadata: {name: all-ports, namespace: apps, annotations: *federated}, spec: {}}
  - {<<: *export, metadata: {name: six, namespace: apps, annotations: *federated}, spec: {}}
  - {<<: *export, metadata: {name: unnamed, namespace: apps}, spec: {}}
  - <<: *export
    metadata: {name: raw, namespace: apps, annotations: *federated}
    spec: {exportedPorts: [{port: 443, routeType: TLS}]}
  - <<: *export
    metadata:
      name: alias
      namespace: apps
      annotations: {<<: *federated, application-networking.k8s.aws/service-name: " every-field "}
    spec: {}
  - <<: *policy
    metadata: {name: alias, namespace: apps}
    spec:
      targetRef: {group: application-networking.k8s.aws, kind: ServiceExport, name: alias}
      protocolVersion: HTTP2
      healthCheck: {enabled: true, path: /alias}
  - {<<: *service, metadata: {name: all-tcp, namespace: apps}, spec: *three-ports}
  - <<: *export
    metadata: {name: all-tcp, namespace: apps, annotations: *federated}
    spec: {exportedPorts: [{port: 9000, routeType: GRPC}]}
  - <<: *policy
    metadata: {name: all-tcp, namespace: apps}
    spec: {targetRef: {group: application-networking.k8s.aws, kind: ServiceExport, name: all-tcp}, protocol: TCP}
  # The targets of a Service that is being deleted stay as they are, whatever its slices say.
  - <<: *service
    metadata: {name: leaving, namespace: apps, finalizers: [example.com/held], annotations: {undrift.test/afterwards: delete}}
    spec: *one-port
  - {<<: *slice, metadata: {name: leaving-2, namespace: apps, labels: {kubernetes.io/service-name: leaving}, annotations: *late}}
  - {<<: *export, metadata: {name: leaving, namespace: apps, annotations: *federated}, spec: {}}
  # The protocol comes from the export's policy, and the health check from the Service's.
  - {<<: *export, metadata: {name: both-policies, namespace: apps, annotations: *federated}, spec: {}}
  - <<: *policy
    metadata: {name: on-export, namespace: apps}
    spec:
      targetRef: {group: application-networking.k8s.aws, kind: ServiceExport, name: both-policies}
      protocol: HTTPS
      healthCheck: {path: /export, intervalSeconds: 11}
  - <<: *policy
    metadata: {name: on-service, namespace: apps}
    spec: {targetRef: {group: "", kind: Service, name: both-policies}, protocolVersion: HTTP2, healthCheck: {path: /service}}

  # Imports. The clusters `east` and `west` export `remote`, and `east` exports `undeclared`.
  - &import
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceImport
    metadata: {name: raw, namespace: apps}
    spec: {type: ClusterSetIP, ports: [{port: 80, protocol: TCP}]}
  - {<<: *import, metadata: {name: legacy, namespace: apps}}
  - {<<: *import, metadata: {name: remote, namespace: apps, annotations: {application-networking.k8s.aws/aws-eks-cluster-name: east}}}
  - <<: *import
    metadata:
      name: by-vpc
      namespace: apps
      annotations: {application-networking.k8s.aws/export-name: remote, application-networking.k8s.aws/aws-vpc: vpc-0eeeeeeeeeeeeeeee}
  - {<<: *import, metadata: {name: by-arn, namespace: apps, annotations: {application-networking.k8s.aws/target-group-arn: " EXTERNAL_GROUP "}}}
  - <<: *route
    metadata: {name: imports, namespace: apps}
    spec:
      parentRefs: *mesh
      rules:
        - backendRefs:
            - {group: application-networking.k8s.aws, kind: ServiceImport, name: legacy, port: 1, weight: 1}
            - {kind: ServiceImport, name: remote, weight: 2}
            - {kind: ServiceImport, name: by-vpc, weight: 3}
            - {kind: ServiceImport, name: by-arn, weight: 4}
            - {kind: ServiceImport, name: undeclared, weight: 5}
