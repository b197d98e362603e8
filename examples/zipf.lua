-- A script for wrk that asks for key n in proportion to 1/n^exponent. Its arguments are PATH COUNT EXPONENT.

local path
local sums = { [0] = 0 }

function init(args)
  path = args[1]
  for n = 1, tonumber(args[2]) do
    sums[n] = sums[n - 1] + n ^ -tonumber(args[3])
  end
  math.randomseed(os.time())
end

function request()
  local drawn, low, high = math.random() * sums[#sums], 1, #sums
  while low < high do
    local middle = math.floor((low + high) / 2)
    if sums[middle] < drawn then low = middle + 1 else high = middle end
  end
  return wrk.format("GET", path:format(low))
end
