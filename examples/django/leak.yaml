# Two customers look at the same offers. Each page shows its visitor's e-mail address.
duration: 6s
target:
  url: http://127.0.0.1:28200
  sessions:
    first:
      login:
        - &form {path: /admin/login/, capture: {csrf: {css: "[name=csrfmiddlewaretoken]", attr: value}}}
        - method: POST
          path: /admin/login/
          form: {username: first, password: "${env:DRILL_PASSWORD}", csrfmiddlewaretoken: "${csrf}"}
          expect: [302]
    second:
      login:
        - *form
        - method: POST
          path: /admin/login/
          form: {username: second, password: "${env:DRILL_PASSWORD}", csrfmiddlewaretoken: "${csrf}"}
          expect: [302]
  reads:
    offer: {path: "/offers/${id}/"}
keys: {count: 10}
personas:
  first: {session: first, private: [first@customers.example]}
  second: {session: second, private: [second@customers.example]}
workloads:
  - {name: customers, type: zipf, rate: 30/s, personas: [first, second]}
assertions:
  - {metric: leaks, max: 0}
