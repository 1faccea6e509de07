# Times hsmmfit from the start that fitting.py wrote, and writes back the time and the log-likelihoods.
suppressMessages(library(mhsmm))
files <- commandArgs(trailingOnly = TRUE)
given <- file(files[1], "rb")
take <- function(n) readBin(given, "double", n)
sizes <- as.integer(take(4))
frames <- sizes[1]; states <- sizes[2]; longest <- sizes[3]; updates <- sizes[4]
data <- list(x = take(frames), N = frames)
initial <- take(states); transition <- matrix(take(states^2), states, byrow = TRUE)
emissions <- list(mu = take(states), sigma = take(states))
sojourn <- list(d = matrix(take(longest * states), longest), type = "nonparametric")
close(given)
start <- hsmmspec(initial, transition, emissions, sojourn, dnorm.hsmm)

fit <- function() hsmmfit(data, start, mstep.norm, M = longest, maxit = updates)$loglik
history <- fit()
milliseconds <- min(replicate(2, {
  begun <- Sys.time()
  fit()
  1e3 * as.double(Sys.time() - begun, units = "secs")
}))
writeBin(c(milliseconds, history), files[2])
