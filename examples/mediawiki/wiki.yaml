target:
  url: http://127.0.0.1:28101
  timeout: 15s
  sessions:
    editor:
      login:
        - {path: "/wiki/Special:UserLogin", capture: {csrf: {css: "[name=wpLoginToken]", attr: value}}}
        - method: POST
          path: "/wiki/Special:UserLogin"
          form: {wpName: Keeper, wpPassword: "${env:DRILL_PASSWORD}", wpLoginToken: "${csrf}", authAction: login}
          expect: [302]
  reads:
    origin: {path: "/wiki/${id}", value: &visitors {regex: 'last year: (\d+)'}}
    edge: {url: "http://127.0.0.1:28100", path: "/wiki/${id}", value: *visitors, hit: varnish, in_front_of: origin}
    source: {path: "/index.php?title=${id}&action=raw", session: editor, value: *visitors}
  writes:
    visitors:
      session: editor
      path: "/index.php?title=${id}&action=edit"
      edit: {form: "#editform", field: wpTextbox1, regex: 'last year: (\d+)'}
      expect: [302]
      seen_by: [edge, origin]
      restore_from: source
keys: {count: 30, format: "Lighthouse_${n}"}
