results: results
output: leaderboard/records
