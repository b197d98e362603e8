package profile

// The routes that show a product from another cache entry than its own.
const (
	listingRoute = `
    listing:
      path: "/listings/products/${id}"
      in_front_of: database
      value: {json: price}
      version: {json: version}
      hit: {header: X-Cache, equals: HIT}`
	regionRoute = `
    region:
      path: "/region/products/${id}"
      in_front_of: database
      value: {json: price}
      version: {json: version}
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: degraded, equals: true}`
)

// UsesRegion reports whether a shop profile reads in the second region.
func (p *Profile) UsesRegion() bool { return usesRead("region")(p) }
