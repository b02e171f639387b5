# What `make demo` and `make sandbox` load. The sandbox adds the GatewayClass, the pods' addresses, the
# service network, the Ingress and its load balancer, and builds in AWS what the controllers would.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: mesh
  namespace: shop
spec:
  gatewayClassName: amazon-vpc-lattice
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
# A canary: a tenth of the checkouts go to the new version.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: cart
  namespace: shop
spec:
  parentRefs:
    - {name: mesh, sectionName: http}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /checkout}
      backendRefs:
        - {name: cart-v1, port: 80, weight: 90}
        - {name: cart-v2, port: 80, weight: 10}
    - matches:
        - path: {type: PathPrefix, value: /cart}
      backendRefs:
        - {name: cart-v1, port: 80}
---
apiVersion: application-networking.k8s.aws/v1alpha1
kind: IAMAuthPolicy
metadata:
  name: cart
  namespace: shop
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: cart}
  policy: |
    {
      "Version": "2012-10-17",
      "Statement": [{
        "Effect": "Allow",
        "Principal": {"AWS": "arn:aws:iam::111122223333:role/storefront"},
        "Action": "vpc-lattice-svcs:Invoke",
        "Resource": "*"
      }]
    }
---
apiVersion: application-networking.k8s.aws/v1alpha1
kind: TargetGroupPolicy
metadata:
  name: cart-v1
  namespace: shop
spec:
  targetRef: {group: "", kind: Service, name: cart-v1}
  healthCheck: {path: /healthz, intervalSeconds: 10}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: orders
  namespace: shop
spec:
  parentRefs:
    - {name: mesh, sectionName: http}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /orders}
      backendRefs:
        - {name: orders, port: 80}
---
apiVersion: v1
kind: Service
metadata:
  name: cart-v1
  namespace: shop
spec:
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: cart-v2
  namespace: shop
spec:
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: orders
  namespace: shop
spec:
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata:
  name: front
  namespace: shop
spec:
  listeners:
    - protocol: TCP
      portRanges:
        - {fromPort: 443, toPort: 443}
      endpointGroups:
        - endpoints:
            - {type: Ingress, name: storefront}
