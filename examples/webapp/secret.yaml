apiVersion: v1
kind: Secret
metadata:
  name: shop-credentials
stringData:
  PASSWORD: only-an-example
