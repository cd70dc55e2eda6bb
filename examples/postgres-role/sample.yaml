apiVersion: example.com/v1
kind: PostgresRole
metadata:
  name: shop
spec:
  connectionLimit: 10
  passwordSecret:
    namespace: default
    name: shop-database
