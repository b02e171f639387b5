# ServiceNetworks, a network that another account shares, and auth, access log and VPC association policies.
apiVersion: v1
kind: List
items:
  - &network
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: ServiceNetwork
    metadata: {name: declared, annotations: {application-networking.k8s.aws/tags: "team=platform,cost=shared"}}
    spec: {}
  # It is there already, with a tag that nothing declares.
  - {<<: *network, metadata: {name: adopted}}
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: declared, namespace: default}
    spec:
      gatewayClassName: amazon-vpc-lattice
      listeners: [{name: https, protocol: HTTPS, port: 443}]
  - {<<: *gateway, metadata: {name: declared, namespace: team}}
  - {<<: *gateway, metadata: {name: by-hand, namespace: team}}
  - {<<: *gateway, metadata: {name: partner, namespace: team}}
  - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: team}, spec: {ports: [{port: 80}]}}
  - &route
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: shared, namespace: team}
    spec: &everywhere
      parentRefs: [{name: partner}, {name: declared}, {name: by-hand}]
      rules: [{backendRefs: [{name: web, port: 80}]}]
  - {<<: *route, kind: GRPCRoute, metadata: {name: grpc, namespace: team}}
  - {<<: *route, metadata: {name: renamed, namespace: team, annotations: {application-networking.k8s.aws/service-name-override: ledger}}}

  # Auth
  - &auth
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: IAMAuthPolicy
    metadata: {name: network, namespace: default}
    spec:
      targetRef: &declared {group: gateway.networking.k8s.io, kind: Gateway, name: declared}
      policy: &allow |
        {
          "Version": "2012-10-17",
          "Statement": [{"Effect": "Allow", "Principal": {"AWS": "111122223333"}, "Action": "*", "Resource": "*"}]
        }
  - <<: *auth
    metadata: {name: rival-a, namespace: team}
    spec: {targetRef: &shared {group: gateway.networking.k8s.io, kind: HTTPRoute, name: shared, namespace: team}, policy: *allow}
  - <<: *auth
    metadata: {name: rival-b, namespace: team}
    spec: {targetRef: *shared, policy: &deny '{"Statement":[{"Effect":"Deny","Principal":"*","Action":"*","Resource":"*"}]}'}
  - <<: *auth
    # Age counts before the name.
    metadata: {name: a-latecomer, namespace: team, annotations: {undrift.test/afterwards: add}}
    spec: {targetRef: *shared, policy: *deny}
  - <<: *auth
    metadata: {name: grpc, namespace: team}
    spec: {targetRef: &grpc {group: gateway.networking.k8s.io, kind: GRPCRoute, name: grpc, namespace: team}, policy: *deny}
  - <<: *auth
    metadata: {name: renamed, namespace: team}
    spec: {targetRef: &renamed {group: gateway.networking.k8s.io, kind: HTTPRoute, name: renamed, namespace: team}, policy: *deny}
  - <<: *auth
    metadata: {name: no-target, namespace: team}
    spec: {targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: gone}, policy: *deny}

  # Access logs
  - &log
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: AccessLogPolicy
    # Only in `default` may the target's namespace be left out.
    metadata: {name: network, namespace: default, annotations: {application-networking.k8s.aws/tags: retention=long}}
    spec: {targetRef: *declared, destinationArn: "arn:aws:s3:::network-logs"}
  - <<: *log
    metadata: {name: no-namespace, namespace: team}
    spec: {targetRef: &by-hand {group: gateway.networking.k8s.io, kind: Gateway, name: by-hand}, destinationArn: "arn:aws:s3:::unused"}
  - {<<: *log, metadata: {name: bucket, namespace: team}, spec: {targetRef: *shared, destinationArn: "arn:aws:s3:::service-logs"}}
  - {<<: *log, metadata: {name: rival, namespace: team}, spec: {targetRef: *shared, destinationArn: "arn:aws:s3:::rival-logs"}}
  - <<: *log
    metadata: {name: log-group, namespace: team}
    spec: {targetRef: *shared, destinationArn: "arn:aws:logs:us-east-1:111122223333:log-group:shared:*"}
  - <<: *log
    metadata: {name: stream, namespace: team}
    spec: {targetRef: *grpc, destinationArn: "arn:aws:firehose:us-east-1:111122223333:deliverystream/grpc"}
  - {<<: *log, metadata: {name: renamed, namespace: team}, spec: {targetRef: *renamed, destinationArn: "arn:aws:s3:::ledger-logs"}}

  # A VPC can join one network only.
  - &vpc
    apiVersion: application-networking.k8s.aws/v1alpha1
    kind: VpcAssociationPolicy
    metadata: {name: rival-a, namespace: default, annotations: {application-networking.k8s.aws/tags: team=platform}}
    spec: {targetRef: *declared, securityGroupIds: [sg-0bbbbbbbbbbbbbbbb, sg-0aaaaaaaaaaaaaaaa]}
  - {<<: *vpc, metadata: {name: rival-b, namespace: default}, spec: {targetRef: *declared, securityGroupIds: [sg-0cccccccccccccccc]}}
  - {<<: *vpc, metadata: {name: keep-out, namespace: team}, spec: {targetRef: *by-hand, associateWithVpc: false}}
