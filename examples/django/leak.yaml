# Two customers look at the same offers. Each page shows its visitor's e-mail address.
duration: 6s
target:
  url: http://127.0.0.1:28200
  sessions:
    ines:
      login:
        - &form {path: /admin/login/, capture: {csrf: {css: "[name=csrfmiddlewaretoken]", attr: value}}}
        - method: POST
          path: /admin/login/
          form: {username: ines, password: "${env:DRILL_PASSWORD}", csrfmiddlewaretoken: "${csrf}"}
          expect: [302]
    omar:
      login:
        - *form
        - method: POST
          path: /admin/login/
          form: {username: omar, password: "${env:DRILL_PASSWORD}", csrfmiddlewaretoken: "${csrf}"}
          expect: [302]
  reads:
    offer: {path: "/offers/${id}/"}
keys: {count: 10}
personas:
  ines: {session: ines, private: [ines@customers.example]}
  omar: {session: omar, private: [omar@customers.example]}
workloads:
  - {name: customers, type: zipf, rate: 30/s, personas: [ines, omar]}
assertions:
  - {metric: leaks, max: 0}
