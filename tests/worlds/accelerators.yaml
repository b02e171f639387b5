# Every feature and quirk of a GlobalAccelerator that the controller builds. It runs with default and externally
# managed tags. The sandbox invents the objects that are named and not given, and a load balancer for each.

# Default tags beat the spec's, and tracking tags beat both. No listeners means none.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: tagged, namespace: apps}
spec:
  tags: {team: spec, own: "", aga.k8s.aws/stack: spec, Scanner: other-case}
---
# A generated name drops the dots, cuts both parts, and hashes the address type.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: api.v2.example.com-with-a-long-name, namespace: payments-production-eu}
spec:
  ipAddressType: DUAL_STACK
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 443, toPort: 443}]
      endpointGroups:
        - endpoints: [{type: Service, name: web}]
---
# With one address of one's own, AWS adds the second.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: own-address, namespace: apps}
spec:
  name: _given-name_
  ipAddresses: [198.51.100.10]
  listeners:
    - protocol: UDP
      portRanges: [{fromPort: 1, toPort: 65535}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: own-addresses, namespace: apps}
spec:
  ipAddressType: DUAL_STACK
  ipAddresses: [203.0.113.7, 192.0.2.7]
  listeners: []
---
# Every type of endpoint. Written ranges are not joined, and two Regions of one listener may share an endpoint port.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: kinds, namespace: apps}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 443, toPort: 443}, {fromPort: 80, toPort: 80}, {fromPort: 81, toPort: 81}, {fromPort: 8000, toPort: 8010}]
      clientAffinity: SOURCE_IP
      endpointGroups:
        - region: ""
          portOverrides: [{listenerPort: 80, endpointPort: 9080}, {listenerPort: 8005, endpointPort: 9005}]
          endpoints:
            - {type: Service, name: two-hosts, weight: 0}
            - {type: Ingress, name: fronted, weight: 255}
            - {type: Gateway, name: addressed, clientIPPreservationEnabled: false}
            - type: EndpointID
              endpointID: arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/app/literal/0123456789abcdef
            - {type: EndpointID, endpointID: i-0123456789abcdef0, namespace: ignored}
            - {type: EndpointID, endpointID: eipalloc-0123456789abcdef0, clientIPPreservationEnabled: false}
        - region: eu-west-1
          trafficDialPercentage: 0
          portOverrides: [{listenerPort: 81, endpointPort: 9080}]
          endpoints:
            - type: EndpointID
              endpointID: arn:aws:elasticloadbalancing:eu-west-1:111122223333:loadbalancer/net/far/0123456789abcdef
              weight: 1
        - region: ap-south-1
          trafficDialPercentage: 33
    - protocol: UDP
      portRanges: [{fromPort: 443, toPort: 443}]
      endpointGroups:
        - {}
---
# Of a Service, the first host name counts.
apiVersion: v1
kind: Service
metadata: {name: two-hosts, namespace: apps}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-80, protocol: TCP, port: 80}
status:
  loadBalancer:
    ingress:
      - {ip: 192.0.2.1}
      - {hostname: first-1.elb.us-east-1.amazonaws.com}
      - {hostname: second-1.elb.us-east-1.amazonaws.com}
---
# Of an Ingress, the last that is an ALB's, with the ports of its first entry that has any.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: fronted, namespace: apps}
spec: {ingressClassName: other, defaultBackend: {service: {name: none, port: {number: 80}}}}
status:
  loadBalancer:
    ingress:
      - {hostname: earlier-1.us-east-1.elb.amazonaws.com, ports: [{port: 81, protocol: TCP}]}
      - {hostname: chosen-1.us-east-1.elb.amazonaws.com}
      - {hostname: chosen-1.us-east-1.elb.amazonaws.com, ports: [{port: 8443, protocol: TCP}, {port: 8444, protocol: UDP}]}
      - {hostname: front-1.elb.us-east-1.amazonaws.com, ports: [{port: 82, protocol: TCP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: addressed, namespace: apps}
spec:
  gatewayClassName: other
  listeners:
    - {name: http-80, protocol: HTTP, port: 80}
    - {name: tcp-53, protocol: TCP, port: 53}
    - {name: udp-53, protocol: UDP, port: 53}
    - {name: udp-54, protocol: UDP, port: 54}
status:
  addresses:
    - {type: IPAddress, value: 192.0.2.2}
    - {type: Hostname, value: gateway-1.elb.us-east-1.amazonaws.com}
    - {type: Hostname, value: spare-1.elb.us-east-1.amazonaws.com}
---
# A reference has the weight of its last occurrence everywhere, but each keeps its own preservation.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: last-weight, namespace: apps}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints:
            - {type: Service, name: web, weight: 10}
            - {type: EndpointID, endpointID: i-0123456789abcdef0, weight: 11}
            - {type: Ingress, name: web, weight: 12}
    - protocol: TCP
      portRanges: [{fromPort: 81, toPort: 81}]
      endpointGroups:
        - endpoints:
            - {type: Service, name: web, namespace: apps, weight: 20, clientIPPreservationEnabled: false}
            - {type: EndpointID, endpointID: i-0123456789abcdef0, namespace: ignored}
---
# Two references to one load balancer are one endpoint, and the later wins.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: one-balancer, namespace: apps}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints:
            - {type: Ingress, name: member-a, weight: 1}
            - {type: Ingress, name: member-b, weight: 2, clientIPPreservationEnabled: false}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: member-a, namespace: apps}
spec: {ingressClassName: other, defaultBackend: {service: {name: none, port: {number: 80}}}}
status:
  loadBalancer:
    ingress:
      - {hostname: group-1.us-east-1.elb.amazonaws.com}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: member-b, namespace: apps}
spec: {ingressClassName: other, defaultBackend: {service: {name: none, port: {number: 80}}}}
status:
  loadBalancer:
    ingress:
      - {hostname: group-1.us-east-1.elb.amazonaws.com}
---
# Only open's Service `named`, its Ingress and the last Gateway are granted.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: across, namespace: apps}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints:
            - {type: Service, name: named, namespace: open}
            - {type: Service, name: unnamed, namespace: open}
            - {type: Ingress, name: any, namespace: open}
            - {type: Gateway, name: any, namespace: open}
            - {type: Service, name: any, namespace: closed}
            - {type: Service, name: any, namespace: for-others}
            - {type: Gateway, name: any, namespace: for-others}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: some, namespace: open}
spec:
  from: [{group: aga.k8s.aws, kind: GlobalAccelerator, namespace: apps}]
  to: [{group: "", kind: Service, name: named}, {group: networking.k8s.io, kind: Ingress}, {group: "", kind: Gateway}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: services, namespace: for-others}
spec:
  from: [{group: aga.k8s.aws, kind: GlobalAccelerator, namespace: others}]
  to: [{group: "", kind: Service}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: gateways, namespace: for-others}
spec:
  from: [{group: aga.k8s.aws, kind: GlobalAccelerator, namespace: apps}]
  to: [{group: gateway.networking.k8s.io, kind: Gateway}]
---
# All but the first are left out, and a group stays even if that empties it.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: unresolved, namespace: apps, annotations: {sandbox.undrift.invalid/invent: "false"}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints:
            - {type: Service, name: web}
            - {type: Service, name: missing}
            - {type: Service, name: internal}
            - {type: Service, name: capitals}
            - {type: Service, name: web, namespace: ""}
            - {type: Ingress, name: no-alb}
            - {type: Ingress, name: missing}
            - {type: Gateway, name: missing}
    - protocol: TCP
      portRanges: [{fromPort: 81, toPort: 81}]
      endpointGroups:
        - endpoints: [{type: Service, name: missing}]
---
apiVersion: v1
kind: Service
metadata: {name: internal, namespace: apps}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: capitals, namespace: apps}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-80, protocol: TCP, port: 80}
status:
  loadBalancer:
    ingress:
      - {hostname: capitals-1.elb.us-east-1.amazonaws.com}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: no-alb, namespace: apps}
spec: {ingressClassName: other, defaultBackend: {service: {name: none, port: {number: 80}}}}
status:
  loadBalancer:
    ingress:
      - {hostname: front-1.elb.us-east-1.amazonaws.com}
---
# Discovery. It makes a listener for each protocol, and joins neighbouring ports.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: from-service, namespace: apps}
spec:
  listeners:
    - clientAffinity: SOURCE_IP
      endpointGroups:
        - endpoints: [{type: Service, name: mixed}]
---
apiVersion: v1
kind: Service
metadata: {name: mixed, namespace: apps}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-443, protocol: TCP, port: 443}
    - {name: tcp-81, protocol: TCP, port: 81}
    - {name: tcp-80, protocol: TCP, port: 80}
    - {name: sctp-82, protocol: SCTP, port: 82}
    - {name: udp-53, protocol: UDP, port: 53}
---
# A Service's ports come from its status.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: from-status, namespace: apps}
spec:
  listeners:
    - endpointGroups:
        - portOverrides: [{listenerPort: 90, endpointPort: 9090}]
          endpoints: [{type: Service, name: moved}]
---
apiVersion: v1
kind: Service
metadata: {name: moved, namespace: apps}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-80, protocol: TCP, port: 80}
status:
  loadBalancer:
    ingress:
      - {hostname: moved-1.elb.us-east-1.amazonaws.com, ports: [{port: 90, protocol: TCP}]}
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: from-ingress, namespace: apps}
spec:
  listeners:
    - endpointGroups:
        - endpoints: [{type: Ingress, name: fronted}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: from-gateway, namespace: apps}
spec:
  listeners:
    - endpointGroups:
        - endpoints: [{type: Gateway, name: addressed}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: from-balancer, namespace: apps}
spec:
  listeners:
    - endpointGroups:
        - endpoints:
            - type: EndpointID
              endpointID: arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/net/mixed/0123456789abcdef
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: from-elsewhere, namespace: apps}
spec:
  listeners:
    - endpointGroups:
        - endpoints: [{type: Service, name: named, namespace: open}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: protocol-only, namespace: apps}
spec:
  listeners:
    - protocol: UDP
      endpointGroups:
        - endpoints: [{type: Service, name: mixed}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: ranges-only, namespace: apps}
spec:
  listeners:
    - portRanges: [{fromPort: 7000, toPort: 7001}, {fromPort: 7002, toPort: 7002}]
      endpointGroups:
        - endpoints: [{type: Service, name: mixed}]
