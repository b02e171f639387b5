# GlobalAccelerators on which the controller fails or flaps.

# Its neighbours' failures do not touch this one.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: sound, namespace: bad}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints: [{type: Service, name: web}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: external-tag, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  tags: {scanner: mine}
---
# Discovery that cannot be done.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: two-to-discover, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - endpointGroups:
        - endpoints:
            - {type: Service, name: web}
            - {type: Service, name: other}
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: no-groups, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: second-listener, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 22, toPort: 22}]
    - portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints: [{type: Service, name: web}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: unresolved, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - endpointGroups:
        - endpoints: [{type: Service, name: web, namespace: closed}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: no-such-protocol, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: UDP
      endpointGroups:
        - endpoints: [{type: Service, name: web}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: port-twice, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - endpointGroups:
        - endpoints: [{type: Service, name: dns}]
---
apiVersion: v1
kind: Service
metadata: {name: dns, namespace: bad}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-53, protocol: TCP, port: 53}
    - {name: udp-53, protocol: UDP, port: 53}
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: no-ports, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints: [{type: Service, name: portless}]
---
apiVersion: v1
kind: Service
metadata: {name: portless, namespace: bad}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-80, protocol: TCP, port: 80}
status:
  loadBalancer:
    ingress:
      - {hostname: portless-1.elb.us-east-1.amazonaws.com}
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: tcp-udp, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - endpointGroups:
        - endpoints:
            - type: EndpointID
              endpointID: arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/net/both/0123456789abcdef
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: far-away, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - endpointGroups:
        - region: eu-west-1
          endpoints:
            - type: EndpointID
              endpointID: arn:aws:elasticloadbalancing:eu-west-1:111122223333:loadbalancer/net/far/0123456789abcdef
---
# Overrides that break a rule.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: not-its-port, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - portOverrides: [{listenerPort: 81, endpointPort: 8080}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: listener-port-twice, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - portOverrides: [{listenerPort: 80, endpointPort: 8080}, {listenerPort: 80, endpointPort: 8081}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: endpoint-port-twice, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 81}]
      endpointGroups:
        - portOverrides: [{listenerPort: 80, endpointPort: 8080}, {listenerPort: 81, endpointPort: 8080}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: onto-a-listener, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - portOverrides: [{listenerPort: 80, endpointPort: 53}]
    - protocol: UDP
      portRanges: [{fromPort: 53, toPort: 53}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: under-two-listeners, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - portOverrides: [{listenerPort: 80, endpointPort: 8080}]
    - protocol: TCP
      portRanges: [{fromPort: 81, toPort: 81}]
      endpointGroups:
        - region: eu-west-1
          portOverrides: [{listenerPort: 81, endpointPort: 8080}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: on-both-protocols, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - portOverrides: [{listenerPort: 80, endpointPort: 8080}]
          endpoints: [{type: Service, name: mixed}]
---
apiVersion: v1
kind: Service
metadata: {name: mixed, namespace: bad}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  ports:
    - {name: tcp-80, protocol: TCP, port: 80}
    - {name: udp-53, protocol: UDP, port: 53}
---
# AWS refuses these. The controller's webhook, which is not registered here, would stop the first.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: overlap, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 90}]
    - protocol: TCP
      portRanges: [{fromPort: 85, toPort: 85}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: wrong-region, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - region: eu-west-1
          endpoints: [{type: Service, name: web}]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: private-address, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  ipAddresses: [10.0.0.1]
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: dual-stack-unpreserved, namespace: bad, annotations: {undrift.test/expect: rejected}}
spec:
  ipAddressType: DUAL_STACK
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - endpoints: [{type: Service, name: web, clientIPPreservationEnabled: false}]
---
# Either group wins, afresh in each pass.
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: one-region-twice, namespace: bad, annotations: {undrift.test/expect: unstable}}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 80, toPort: 80}]
      endpointGroups:
        - trafficDialPercentage: 10
          endpoints: [{type: Service, name: web}]
        - region: us-east-1
          trafficDialPercentage: 20
          endpoints: [{type: Service, name: web}]
