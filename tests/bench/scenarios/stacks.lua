-- For wrk: posts each line of the file that is its argument in turn, or with no argument leaves the
-- request as it is. Ends with a line of figures.
local requests, sent = {}, 0

function init(arguments)
	if not arguments[1] then
		requests[1] = wrk.format()
		return
	end
	for body in io.lines(arguments[1]) do
		table.insert(requests, wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body))
	end
end

function request()
	sent = sent + 1
	return requests[sent % #requests + 1]
end

function done(summary, latency)
	local errors = summary.errors
	print(summary.requests, summary.duration, latency:percentile(99),
		errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
