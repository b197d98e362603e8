target:
  url: http://127.0.0.1:28300
  sessions:
    cook:
      login:
        - method: POST
          path: /auth/login
          body: '{"email": "cook@example.com", "password": "${env:DRILL_PASSWORD}", "mode": "session"}'
keys: {count: 100}
cache: {url: "redis://127.0.0.1:28301", disposable: true}
