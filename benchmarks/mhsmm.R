# Times mhsmm's two C routines on the tables that mhsmm.py wrote, and writes the times and answers back.
suppressMessages(library(mhsmm))
files <- commandArgs(trailingOnly = TRUE)
given <- file(files[1], "rb")
take <- function(n) readBin(given, "double", n)
sizes <- as.integer(take(3))
frames <- sizes[1]; states <- sizes[2]; longest <- sizes[3]
emission <- take(frames * states); transition <- take(states^2)
duration <- matrix(take(longest * states), longest); initial <- take(states)
close(given)
survival <- apply(exp(duration), 2, function(x) rev(cumsum(rev(x))))
finite <- function(x) pmax(as.double(x), -1e300)
cells <- function() double(frames * states)

best <- function() .C(
  "viterbi", finite(transition), finite(initial), emission, finite(duration), finite(log(survival)),
  frames, states, rep(longest, states), alpha = cells(), integer(frames),
  integer(frames * states), integer(frames * states), PACKAGE = "mhsmm"
)$alpha
smooth <- function() .C(
  "backward", exp(transition), exp(initial), exp(emission), exp(as.double(duration)), as.double(survival),
  frames, states, rep(longest, states), cells(), double(frames), double(longest * states), cells(), cells(),
  gamma = cells(), 1L, frames, cells(), PACKAGE = "mhsmm"
)$gamma

milliseconds <- function(call) min(replicate(5, {
  start <- Sys.time()
  call()
  1e3 * as.double(Sys.time() - start, units = "secs")
}))
writeBin(c(milliseconds(best), milliseconds(smooth), max(best()[frames * (1:states)]), smooth()), files[2])
