target:
  url: http://127.0.0.1:28200
  sessions:
    manager:
      login:
        - {path: /admin/login/, capture: {csrf: {css: "[name=csrfmiddlewaretoken]", attr: value}}}
        - method: POST
          path: /admin/login/
          form: {username: manager, password: "${env:DRILL_PASSWORD}", csrfmiddlewaretoken: "${csrf}"}
          expect: [302]
  reads:
    english: {path: "/bicycles/${id}/", value: {css: .price, decimal: point}, id: {css: main, attr: data-id}}
    german: {path: "/bicycles/${id}/", headers: {Accept-Language: de}, value: {css: .price, decimal: comma}}
  writes:
    price:
      session: manager
      path: "/admin/catalogue/bicycle/${id}/change/"
      edit: {form: "#bicycle_form", field: price}
      expect: [302]
keys: {count: 50}
cache: {url: "redis://127.0.0.1:28201/0", key: ":1:bicycle:${id}"}
database:
  primary: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28202/app"
  replica: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28203/app"
  value: SELECT price FROM catalogue_bicycle WHERE id = $1
workloads:
  - {name: english, type: zipf, read: english, rate: 15/s}
  - {name: german, type: zipf, read: german, rate: 10/s}
  - {name: reprice, type: write, top: 1, at: 5s}
