# A mistake: this write would replace the whole article with one line, and so would its restore.
# cachedrill must refuse it. wiki.yaml has the right way, with "edit".
duration: 5s
target:
  url: http://127.0.0.1:28101
  sessions:
    editor:
      login:
        - {path: "/api.php?action=query&meta=tokens&type=login&format=json", capture: {nonce: {json: query.tokens.logintoken}}}
        - method: POST
          path: "/api.php?action=login&format=json"
          form: {lgname: Keeper, lgpassword: "${env:DRILL_PASSWORD}", lgtoken: "${nonce}"}
          ok: {json: login.result, equals: Success}
        - {path: "/api.php?action=query&meta=tokens&format=json", capture: {csrf: {json: query.tokens.csrftoken}}}
  reads:
    page: {path: "/wiki/${id}", value: {regex: 'last year: (\d+)'}}
  writes:
    visitors:
      session: editor
      method: POST
      path: "/api.php?action=edit&format=json"
      form: {title: "${id}", text: "Visitors last year: ${value}", token: "${csrf}"}
      ok: {json: edit.result, equals: Success}
      restore_from: page
keys: {count: 30, format: "Lighthouse_${n}"}
workloads:
  - {name: visitors, type: zipf, rate: 3/s}
  - {name: edit, type: write, key: Lighthouse_5, at: 1s}
assertions:
  - {metric: stale_window, max: 2s}
