"""Departure boards for a railway's stations, on Flask. A board is kept in Valkey for ten seconds."""

import json
import os

from flask import Flask, abort
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool, PoolTimeout
from redis import Redis

app = Flask(__name__)
cache = Redis(port=28501)
pool = ConnectionPool(
    f"postgres://app:{os.environ['DRILL_PASSWORD']}@127.0.0.1:28502/app",
    min_size=5,
    timeout=2,
    kwargs={"autocommit": True, "row_factory": dict_row},
)


@app.get("/stations/<int:station>/departures")
def departures(station):
    key = f"board:{station}"
    board = cache.get(key)
    headers = {"Content-Type": "application/json", "X-Cache": "HIT" if board else "MISS"}
    if not board:
        with pool.connection() as connection:
            trains = connection.execute("SELECT * FROM board(%s)", [station]).fetchall()
        if not trains:
            abort(404)
        board = json.dumps({"station": station, "trains": trains}, default=str)
        cache.set(key, board, ex=10)
    return board, headers


@app.errorhandler(PoolTimeout)
def busy(_):
    return {"error": "try again"}, 503
