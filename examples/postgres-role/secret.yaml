apiVersion: v1
kind: Secret
metadata:
  name: shop-database
  namespace: default
stringData:
  password: only-an-example
