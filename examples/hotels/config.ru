# A hotel's page on Sinatra. Its three parts change at different speeds, so each is cached by itself.

require "json"
require "redis"
require "sequel"
require "sinatra/base"

DB = Sequel.postgres("app", host: "127.0.0.1", port: 28602, user: "app", password: ENV.fetch("DRILL_PASSWORD"),
                            max_connections: 8, pool_timeout: 2)
CACHE = Redis.new(port: 28601)

class Hotels < Sinatra::Base
  LIFETIMES = { details: 20, rooms: 2, reviews: 8 }.freeze

  get "/hotels/:id" do
    id = Integer(params[:id], 10, exception: false) or halt 404
    keys = LIFETIMES.keys.map { |part| "#{part}:#{id}" }
    cached = CACHE.mget(keys)
    parts = LIFETIMES.zip(keys, cached).map do |(part, lifetime), key, json|
      json ||= fetch(part, id).tap { |fresh| CACHE.set(key, fresh, ex: lifetime) }
      %("#{part}":#{json})
    end
    content_type :json
    headers "X-Cache" => cached.all? ? "HIT" : "MISS"
    "{#{parts.join(",")}}"
  end

  error(Sequel::PoolTimeout) { halt 503 }

  def fetch(part, id)
    rows = DB.from(Sequel.function("#{part}_of", id)).all
    halt 404 if rows.empty?
    rows.to_json
  end
end

run Hotels
