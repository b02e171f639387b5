# Attachment, names, matches, priorities, certificates, tags, takeover and standalone services.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: team-checkout-dev-1, labels: {mesh: "yes", tier: gold}}}
  - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: edge}, spec: &web {ports: [{name: web, port: 80, targetPort: 8080}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: web-next, namespace: edge}, spec: *web}
  - apiVersion: v1
    kind: Service
    # A target group's name keeps 55 bytes of it, which end on a hyphen.
    metadata: {name: a-backend-with-a-name-that-is-longer-than-lattice-will-accept, namespace: edge}
    spec: *web
  - apiVersion: gateway.networking.k8s.io/v1
    kind: GatewayClass
    metadata: {name: someone-elses}
    spec: {controllerName: example.com/other}

  # Gateways
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: main, namespace: edge}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - &open {name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}
        - {name: https, protocol: HTTPS, port: 443}
  - <<: *gateway
    metadata: {name: second, namespace: edge}
    spec: &on-8080 {gatewayClassName: amazon-vpc-lattice, listeners: [{name: http, protocol: HTTP, port: 8080}]}
  - <<: *gateway
    metadata: {name: foreign, namespace: edge, annotations: {application-networking.k8s.aws/standalone: "true"}}
    spec: {gatewayClassName: someone-elses, listeners: [{name: http, protocol: HTTP, port: 9000}]}
  - <<: *gateway
    metadata: {name: apart, namespace: edge, annotations: {application-networking.k8s.aws/standalone: " TRUE "}}
    spec: *on-8080
  - <<: *gateway
    metadata: {name: picky, namespace: edge}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - name: labelled
          protocol: HTTP
          port: 81
          allowedRoutes:
            namespaces:
              from: Selector
              selector:
                matchLabels: {mesh: "yes"}
                matchExpressions: [{key: tier, operator: In, values: [gold]}, {key: legacy, operator: DoesNotExist}]
        - {name: wildcard, protocol: HTTP, port: 82, hostname: "*.a.example.net"}
        - {name: exact, protocol: HTTP, port: 82, hostname: deep.one.a.example.net}
        - {name: elsewhere, protocol: HTTP, port: 83, hostname: b.example.net}
        - {name: same-port, protocol: HTTPS, port: 83, hostname: b.example.net}
        - {name: grpc, protocol: HTTP, port: 84, allowedRoutes: {kinds: [{kind: GRPCRoute}]}}
  - <<: *gateway
    metadata: {name: secure, namespace: edge}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners:
        - {name: discovering, protocol: HTTPS, port: 443, tls: {mode: Terminate, certificateRefs: [{name: unused}]}}
        - name: pinned
          protocol: HTTPS
          port: 8443
          tls:
            options:
              application-networking.k8s.aws/certificate-arn: arn:aws:acm:us-east-1:111122223333:certificate/11111111-1111-1111-1111-111111111111
        - name: blank
          protocol: HTTPS
          port: 9443
          tls: {options: {application-networking.k8s.aws/certificate-arn: ""}}
        - {name: passthrough, protocol: TLS, port: 10443, tls: {mode: Passthrough}}

  # Attachment
  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    # The first controlled Gateway gives the listeners. Each controlled one gives a network.
    metadata: {name: three-parents, namespace: edge}
    spec:
      parentRefs: [{name: foreign}, {name: main}, {name: second}]
      rules: &to-web [{backendRefs: [{name: web, namespace: edge, port: 80}]}]
  - <<: *route
    # The second parent has this port, but is judged by the first one's listeners.
    metadata: {name: judged-by-first, namespace: edge}
    spec: {parentRefs: [{name: main, port: 443}, {name: second, port: 8080}], rules: *to-web}
  - <<: *route
    # The first parent is refused, so the service joins the second's network and has no listener.
    metadata: {name: no-listener, namespace: edge}
    spec: {parentRefs: [{name: main, sectionName: nothing}, {name: second}], rules: *to-web}
  - <<: *route
    # `apart` is looked up in `edge`, and so makes the service standalone.
    metadata: {name: sticky, namespace: platform-engineering}
    spec: {parentRefs: [{name: main, namespace: edge}, {name: apart}], rules: *to-web}
  - <<: *route
    # For associations the namespace does not stick. The service's name is cut on both sides.
    metadata: {name: customer-notifications, namespace: platform-engineering}
    spec: {parentRefs: [{name: main, namespace: edge}, {name: second}], rules: *to-web}
  - <<: *route
    metadata: {name: selected, namespace: team-checkout-dev-1}
    spec: {parentRefs: [{name: picky, namespace: edge}], rules: *to-web}
  - <<: *route
    metadata: {name: by-hostname, namespace: edge}
    spec: {parentRefs: [{name: picky}], hostnames: [deep.one.a.example.net, c.example.net], rules: *to-web}
  - <<: *route
    metadata: {name: by-wildcard, namespace: edge}
    spec: {parentRefs: [{name: picky}], hostnames: [first.example.io, "*.example.net"], rules: *to-web}
  - <<: *route
    # Of two protocols on one port, the first is built.
    metadata: {name: two-protocols, namespace: edge}
    spec: {parentRefs: [{name: picky, sectionName: same-port}, {name: picky, sectionName: elsewhere}], rules: *to-web}
  - <<: *route
    metadata: {name: not-ours, namespace: edge}
    spec: {parentRefs: [{name: foreign}], rules: *to-web}

  # Matches, weights and backends that are dropped
  - <<: *route
    metadata: {name: matches, namespace: edge}
    spec:
      parentRefs: [{name: main}]
      rules:
        - matches: [{path: {type: Exact, value: /Exact/}}]
          backendRefs: [{name: web-next, port: 80, weight: 999}, {name: web, port: 80, weight: 0}]
        - matches: [{method: DELETE}]
          backendRefs: [{name: gone, port: 80}, {name: web, port: 80, weight: 3}]
        - matches:
            - headers:
                - {name: X-Zone, value: Mixed Case}
                - {name: b, value: "2"}
                - {name: a, value: "1"}
                - {name: d, value: "4"}
                - {name: c, value: "3"}
          backendRefs: [{name: a-backend-with-a-name-that-is-longer-than-lattice-will-accept, port: 80}]
        - matches: [{path: {value: /twice}}]
          backendRefs: [{name: web, port: 80}, {name: web, port: 80, weight: 2}]
        - matches: [{path: {value: /missing}}]
          backendRefs: [{name: gone, port: 80}, {group: example.com, kind: Bucket, name: web}]
        - matches: [{path: {value: /redirect}}]
          filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]
        - matches: [{path: {value: /other-group}}]
          backendRefs: [{group: example.com, kind: Service, name: web, port: 80}]
          timeouts: {request: 5s}
  - <<: *route
    metadata: {name: no-rules, namespace: edge}
    spec: {parentRefs: &http [{name: main, sectionName: http}]}
  - <<: *route
    kind: GRPCRoute
    metadata: {name: grpc, namespace: edge}
    spec:
      parentRefs: [{name: main}]
      rules:
        - {matches: [{method: {service: shop.Stock, method: Count}}], backendRefs: &refs [{name: web, port: 80}]}
        - {matches: [{method: {service: shop.Stock}, headers: [{name: X-Tier, value: gold}]}], backendRefs: *refs}
        - {backendRefs: *refs}
  - <<: *route
    kind: GRPCRoute
    metadata: {name: grpc-in-clear, namespace: edge}
    spec: {parentRefs: [{name: picky, sectionName: grpc}], rules: *to-web}
  - {<<: *route, kind: GRPCRoute, metadata: {name: grpc-no-rules, namespace: edge}, spec: {parentRefs: [{name: main}]}}
  - <<: *route
    kind: TLSRoute
    metadata: {name: tunnel, namespace: edge}
    spec:
      parentRefs: [{name: secure}]
      hostnames: [tunnel.example.com]
      rules: [{backendRefs: [{name: web-next, port: 80, weight: 7}, {name: gone, port: 80}, {name: web, port: 80}]}]

  # Priorities
  - <<: *route
    metadata:
      name: after-the-last
      namespace: edge
      annotations: {application-networking.k8s.aws/rule-0-priority: "10", application-networking.k8s.aws/rule-1-priority: "5"}
    spec: &three-rules
      parentRefs: *http
      rules:
        - {matches: [{path: {value: /a}}], backendRefs: *refs}
        - {matches: [{path: {value: /b}}], backendRefs: *refs}
        - {matches: [{path: {value: /c}}], backendRefs: *refs}
  - <<: *route
    metadata:
      name: not-a-number
      namespace: edge
      annotations: {application-networking.k8s.aws/rule-1-priority: x, application-networking.k8s.aws/rule-7-priority: "9"}
    spec: *three-rules
  - <<: *route
    metadata: {name: high, namespace: edge, annotations: {application-networking.k8s.aws/rule-2-priority: "+200"}}
    spec: *three-rules
  - <<: *route
    metadata: {name: equal-rules, namespace: edge}
    spec:
      parentRefs: *http
      rules:
        - {matches: [{path: {value: /a}}], backendRefs: *refs}
        - {matches: [{path: {value: /b}}], backendRefs: *refs}
        - {matches: [{path: {value: /a}}], backendRefs: *refs}

  # Certificates. A hostname also gives a custom domain and a DNSEndpoint.
  - <<: *route
    metadata: {name: exact-certificate, namespace: edge}
    spec: {parentRefs: &discovering [{name: secure, sectionName: discovering}], hostnames: [exact.example.com], rules: *to-web}
  - <<: *route
    metadata: {name: newest-wildcard, namespace: edge}
    spec: {parentRefs: *discovering, hostnames: [any.example.com, exact.example.com], rules: *to-web}
  - <<: *route
    metadata: {name: nothing-to-discover, namespace: edge}
    spec: {parentRefs: *discovering, rules: *to-web}
  - <<: *route
    metadata: {name: pinned-wins, namespace: edge}
    spec:
      parentRefs: [{name: secure, sectionName: discovering}, {name: secure, sectionName: pinned}]
      hostnames: [pinned.example.com]
      rules: *to-web
  - <<: *route
    metadata: {name: pinned-no-hostname, namespace: edge}
    spec: {parentRefs: [{name: secure, port: 8443}], rules: *to-web}
  - <<: *route
    metadata: {name: blank-certificate, namespace: edge}
    spec: {parentRefs: [{name: secure, sectionName: blank}], hostnames: [blank.example.com], rules: *to-web}

  # Names, tags and ownership
  - <<: *route
    metadata:
      name: renamed
      namespace: edge
      annotations:
        application-networking.k8s.aws/service-name-override: billing
        application-networking.k8s.aws/tags: >-
          team = pay , team=second,formula=a=b,bare,empty=,=nameless,bad=semi;colon,Größe=sehr groß,
          AWS:reserved=1,application-networking.k8s.aws/ManagedBy=me,Application-networking.k8s.aws/Case=kept
    spec: &plain {parentRefs: *http, rules: *to-web}
  - <<: *route
    # A reserved key counts against the cap of 50.
    metadata: {name: many-tags, namespace: edge, annotations: {application-networking.k8s.aws/tags: "aws:a=b,MANY_TAGS"}}
    spec: *plain
  - <<: *route
    metadata: {name: blank-override, namespace: edge, annotations: {application-networking.k8s.aws/service-name-override: ""}}
    spec: *plain
  - <<: *route
    metadata: {name: taken-over, namespace: edge, annotations: {application-networking.k8s.aws/allow-takeover-from: OLD_CLUSTER}}
    spec: *plain
  - <<: *route
    # Its service is there already, without tags.
    metadata: {name: adopted, namespace: edge}
    spec: *plain

  # Standalone
  - <<: *route
    metadata: {name: alone-by-route, namespace: edge, annotations: {application-networking.k8s.aws/standalone: "True"}}
    spec: {parentRefs: [{name: main, sectionName: http}, {name: dangling}], rules: *to-web}
  - <<: *route
    metadata: {name: alone-by-gateway, namespace: edge}
    spec: &apart {parentRefs: [{name: apart}], rules: *to-web}
  - <<: *route
    metadata: {name: route-beats-gateway, namespace: edge, annotations: {application-networking.k8s.aws/standalone: ""}}
    spec: *apart
  - <<: *route
    metadata: {name: alone-by-refused, namespace: edge}
    spec: {parentRefs: [{name: main, sectionName: http}, {name: apart, port: 8080}], rules: *to-web}
