# A value inside a JSON column is changed and put back. It is the string "307", which must not become a number.
include: api.yaml
duration: 5s
target:
  reads:
    recipe: {path: "/items/recipes/${id}", session: cook, value: {json: data.facts.calories}}
    stored:
      path: "/items/recipes/${id}"
      session: cook
      headers: {Cache-Control: no-store}
      value: {json: data.facts.calories}
  writes:
    calories:
      session: cook
      method: PATCH
      path: "/items/recipes/${id}"
      body: '{"facts": {"calories": ${value}, "serves": 4, "vegan": false, "source": null}}'
      seen_by: [recipe]
      restore_from: stored
workloads:
  - {name: cooks, type: zipf, read: recipe, rate: 10/s}
  - {name: edit, type: write, key: "7", at: 1s}
assertions:
  - {metric: stale_window, max: 2s}
