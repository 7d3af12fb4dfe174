apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: clipgist
  # NGINX allows only 1 MB unless it is told otherwise, so its limit is set a little over max_upload_mb.
  # Ingress has no standard field for that: these are ingress-nginx's names, then F5 NGINX's.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 960m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "630"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.org/client-max-body-size: 960m
    nginx.org/proxy-read-timeout: 630s
spec:
  ingressClassName: nginx
  tls:
    - hosts: [clipgist.example]
      secretName: clipgist-tls
  rules:
    - host: clipgist.example
      http:
        # Not /metrics, nor Serve's own /-/ routes.
        paths:
          - path: /v1
            pathType: Prefix
            backend: &service {service: {name: clipgist-serve-svc, port: {number: 8000}}}
          - {path: /, pathType: Exact, backend: *service}
          - {path: /api.js, pathType: Exact, backend: *service}
          - {path: /attention.js, pathType: Exact, backend: *service}
          - {path: /clips.js, pathType: Exact, backend: *service}
          - {path: /curve.js, pathType: Exact, backend: *service}
          - {path: /dom.js, pathType: Exact, backend: *service}
          - {path: /downloads.js, pathType: Exact, backend: *service}
          - {path: /drop.js, pathType: Exact, backend: *service}
          - {path: /options.js, pathType: Exact, backend: *service}
          - {path: /page.css, pathType: Exact, backend: *service}
          - {path: /page.js, pathType: Exact, backend: *service}
          - {path: /player.js, pathType: Exact, backend: *service}
          - {path: /result.js, pathType: Exact, backend: *service}
          - {path: /words.js, pathType: Exact, backend: *service}
          - {path: /docs, pathType: Exact, backend: *service}
          - {path: /openapi.json, pathType: Exact, backend: *service}
          - {path: /healthz, pathType: Exact, backend: *service}
          - {path: /readyz, pathType: Exact, backend: *service}
